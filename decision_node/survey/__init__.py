"""What a recording or the live graph holds, and a first policy for it."""
