from .explainer import explain as explain
from .explanation import Explanation as Explanation, Explanations as Explanations
