"""The averaging model: its ``prior``, ``chain`` and ``pilot``, and the ``readings`` of it."""
