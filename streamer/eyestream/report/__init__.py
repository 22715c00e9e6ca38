"""Ways to look at a result: the HTML report and the overlay video."""
