"""`dempt serve`: the routes of three protocols, and the review page."""
