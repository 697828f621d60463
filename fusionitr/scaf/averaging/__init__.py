"""The averaging model: its ``prior``, its ``chain``, and the ``readings`` of its posterior."""
