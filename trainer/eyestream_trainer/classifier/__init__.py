"""Frame classes, such as where a person is looking, learnt from labelled spans of time."""
