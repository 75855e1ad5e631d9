"""Which rows must stay together, and how rows are held out."""
