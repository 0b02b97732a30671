"""Stop and false-stop rates over many recordings."""
