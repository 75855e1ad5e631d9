from . import hub as hub, presets as presets
