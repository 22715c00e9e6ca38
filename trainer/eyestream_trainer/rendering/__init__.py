"""Procedural eyes whose geometry is known exactly: training pictures, test videos and the example clip."""
