"""BoFiCap: bound phrase boxes, then fill them."""
