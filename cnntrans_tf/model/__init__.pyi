from . import head_files as head_files, suggestions as suggestions
