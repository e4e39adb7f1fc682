"""Finding out what an uploaded file is, and what text it holds."""
