from .generation import Job as Job
from .generation import every_attack as every_attack
from .generation import generate as generate
from .generation import in_turn as in_turn
from .sampling import sample as sample
from .store import Corpus as Corpus
from .store import Record as Record
