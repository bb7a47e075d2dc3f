"""The figures that Goebel et al. publish, in their Tables 2 to 6."""

import numpy as np

MODELS = ("direct", "laplacian", "cooccurrence")
CLASSES = (
    "clean",
    *(
        f"{victim} {attack}"
        for victim in ("resnet50", "vgg16")
        for attack in (
            "fgsm eps=1 ss=1 ns=1",
            "fgsm eps=3 ss=3 ns=1",
            "pgd eps=8 ss=1 ns=8",
            "pgd eps=24 ss=3 ns=8",
            "pgd eps=16 ss=1 ns=16",
            "pgd eps=48 ss=3 ns=16",
        )
    ),
)

_THOUSANDTHS = {
    "direct": """
         864   12    1    1    0    0    0  110    7    5    0    0    0
          26  762    4    1    0    0    0  177   21    8    0    0    0
           0    2  977   15    0    0    0    0    4    3    0    0    0
           0    0   42  953    0    3    0    0    0    1    0    0    0
           0    0    0    0  999    0    0    0    0    0    0    0    0
           0    0    0    8    3  988    0    0    0    0    0    1    0
           0    0    0    0    1    0  999    0    0    0    0    0    0
         244   18    1    1    0    0    0  704   23    9    0    0    0
           7    7    4    0    0    0    0   47  848   87    0    0    0
           0    1    2    1    0    0    0    2    3  989    0    2    0
           0    0    0    0    0    1    0    0    0    0  989    9    1
           0    0    0    0    0    0    0    0    0    3    3  993    0
           0    0    0    0    0    0    0    0    0    0    0    0 1000
    """,
    "laplacian": """
         919   64    3    4    0    1    0    8    0    0    0    0    0
          35  943    7    5    0    1    0    8    1    0    0    0    0
           0    7  981    9    0    0    0    0    2    0    0    0    0
           0    0    0  999    0    0    0    0    0    0    0    1    0
           0    0    0    0  733   27    6    0    0    0  199   28    7
           0    0    0    0    0  560    2    0    0    0    0  424   13
           0    0    0    0    4   81  297    0    0    0    0  204  414
          73  207    5    6    0    0    0  706    1    2    0    0    0
           6    9   98   10    0    0    0    5  869    2    0    1    0
           0    0    0  301    0    0    0    0    0  697    0    3    0
           0    0    0    0  154   19    4    0    0    0  752   60   12
           0    0    0    0    0   39    0    0    0    0    0  956    5
           0    0    0    0    2   82  146    0    0    0    4  214  552
    """,
    "cooccurrence": """
         941   42    2    1    0    0    0   10    1    2    0    0    0
           8  880    3    1    0    0    0  108    0    1    0    0    0
           1    1  726    1    0    0    0    0  269    2    0    0    0
           0    0    0  853    0    0    0    0    0  146    0    0    0
           0    0    0    0  934    0    0    0    0    0   65    0    0
           0    0    0    0    0  958    0    0    0    0    0   42    0
           0    0    0    1    4    0  983    0    0    0    0    0   13
          12  746    2    0    0    0    0  238    1    1    0    0    0
           1    0  379    1    0    0    0    1  617    2    0    0    0
           1    0    0  130    0    0    0    0    0  868    0    1    0
           0    0    0    0   91    0    0    0    0    0  909    0    0
           0    0    0    0    0   53    0    0    0    0    0  947    0
           0    0    0    0    0    0    2    0    0    0    0    0  998
    """,
}
#: Tables 2 to 4: the share of each true class (row) that was given each answer (column).
CONFUSIONS = {
    model: np.array(text.split(), dtype=int).reshape(len(CLASSES), -1) / 1000
    for model, text in _THOUSANDTHS.items()
}

#: Table 5, in the order of `MODELS`. The paper calls it mean average precision.
BALANCED_ACCURACIES = {
    "detection": (0.921, 0.955, 0.970),
    "attribution": (0.907, 0.834, 0.808),
    "victim": (0.925, 0.834, 0.865),
    "family": (0.919, 0.961, 0.978),
    "class": (0.928, 0.766, 0.835),
}

#: Table 6, in the order of `MODELS`.
RMSES = {
    "fgsm_step_size": (0.491, 0.469, 0.509),
    "pgd_step_size": (0.567, 0.680, 0.535),
    "pgd_steps": (4.17, 3.66, 3.42),
}
