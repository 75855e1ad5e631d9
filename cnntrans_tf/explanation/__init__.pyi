from .explaining import explain as explain
from .result import Explanation as Explanation, Explanations as Explanations
