"""Speed and memory targets, as ratios measured side by side. `make bench` runs them."""
