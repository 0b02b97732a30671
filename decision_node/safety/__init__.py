"""What a safety review needs to know of one policy on some data: ``replay --report``."""
