"""Ground truth and a detector's output, from other tools' files to DATA."""
