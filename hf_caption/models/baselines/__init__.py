"""The papers' baselines. The Transformer is also BoFiCap's teacher."""
