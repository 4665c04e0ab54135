"""The models. This folder is flat and stands alone, because it is copied into every saved model folder."""
