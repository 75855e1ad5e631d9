from . import saved_model as saved_model, traced_head as traced_head
