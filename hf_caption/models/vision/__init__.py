"""The pretrained vision model under a captioner."""
