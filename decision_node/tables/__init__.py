"""Score and label tables, as scripts and spreadsheets save them."""
