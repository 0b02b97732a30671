"""Message bytes to detections, the same live and offline."""
