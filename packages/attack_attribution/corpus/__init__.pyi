from .generation import generate as generate
from .jobs import Job as Job
from .jobs import every_attack as every_attack
from .jobs import in_turn as in_turn
from .sampling import sample as sample
from .store import Corpus as Corpus
from .store import Record as Record
