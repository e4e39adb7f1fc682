"""Messages and their content, as models are sent them and as clients are shown them."""
