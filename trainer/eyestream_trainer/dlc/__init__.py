"""DeepLabCut's own networks: training them, and converting them."""
