from .capacity import empowerment as empowerment
from .measures import conditional_entropy as conditional_entropy
from .measures import entropy as entropy
from .measures import kl_divergence as kl_divergence
from .measures import mutual_information as mutual_information
from .processes import action_information as action_information
from .processes import entropy_rate as entropy_rate
from .processes import policy_entropy as policy_entropy
