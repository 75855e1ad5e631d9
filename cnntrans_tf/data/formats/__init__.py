"""One module for each kind of source. Each makes a `Table`, and `opening` picks among them."""
