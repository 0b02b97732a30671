"""Why stops were false and events were missed, and which change would help most."""
