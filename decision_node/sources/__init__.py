"""Message bytes to score, class and place, the same live and offline."""
