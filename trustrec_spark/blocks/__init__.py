"""Users' interactions and trust, packed into blocks, and running code on them."""
