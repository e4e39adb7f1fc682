"""`turngate serve`: the application on uvicorn, tuned, with a start and a stop that keep its promises."""
