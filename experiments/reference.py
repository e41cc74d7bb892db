"""Values that do not come from xyjax, each with its origin. J = 1 throughout."""

import numpy as np

T_BKT = 0.89293687

# (L, T): ln Z and the energy, from the Bessel character expansion, contracted exactly.
XY_EXACT = {
    (2, 0.5): (17.899959, -1.801560),
    (2, 0.89293687): (11.809211, -1.617070),
    (2, 1.5): (9.135550, -1.267047),
    (3, 0.5): (37.982790, -1.762159),
    (3, 0.89293687): (24.720626, -1.532286),
    (3, 1.5): (19.273487, -1.039096),
    (4, 1.5): (33.637420, -0.925986),
    (4, 0.89293687): (42.850155, -1.498733),
}

# From an independent double-precision Wolff, over-relaxation and Metropolis code, as value+error.
_COLUMNS = (
    "energy",
    "specific_heat",
    "magnetization",
    "magnetization_squared",
    "binder_ratio",
    "vortex_density",
    "helicity_modulus",
)
_XY_MONTE_CARLO = {
    8: {
        0.05: "-1.9752226+2e-05 0.4981896+0.0026 0.9904339+1e-05 0.9809651+2.1e-05 "
        "1.0000236+1.4e-07 0.0000000+0 0.9875608+9.9e-06",
        0.5016129: "-1.7332256+0.00018 0.5862275+0.0026 0.8953163+0.00011 0.8022829+0.00019 "
        "1.0033654+2e-05 0.0000049+6.3e-07 0.8590783+0.00011",
        0.88870968: "-1.4643715+0.00034 0.8780337+0.0036 0.7810625+0.00019 0.6138424+0.00029 "
        "1.0224319+0.00011 0.0032738+1.8e-05 0.6740998+0.0004",
        1.1467742: "-1.1798959+0.00066 1.3093855+0.005 0.6197766+0.00052 0.4023311+0.00058 "
        "1.1367251+0.00077 0.0225856+7.1e-05 0.3721497+0.0011",
        2.05: "-0.5327665+0.00039 0.3049874+0.00091 0.2222184+0.00027 0.0616743+0.00014 "
        "1.8567565+0.0034 0.1003620+6.9e-05 0.0028164+0.00065",
    },
    16: {
        0.05: "-1.9749514+8.8e-06 0.5043812+0.0026 0.9876633+1.3e-05 0.9754840+2.5e-05 "
        "1.0000214+1.8e-07 0.0000000+0 0.9874230+4.4e-06",
        0.5016129: "-1.7297588+0.0001 0.5967109+0.0025 0.8664974+0.0001 0.7513681+0.00017 "
        "1.0028683+1.6e-05 0.0000070+3.9e-07 0.8567705+6.5e-05",
        0.88870968: "-1.4539709+0.00017 0.9216688+0.0036 0.7212742+0.00017 0.5230195+0.00024 "
        "1.0196844+9.4e-05 0.0038033+1.1e-05 0.6522652+0.00036",
        1.0822581: "-1.2248051+0.00031 1.4635792+0.0063 0.5353957+0.00045 0.3023708+0.00043 "
        "1.1560375+0.00078 0.0193523+3.5e-05 0.3020992+0.0012",
        2.05: "-0.5318100+0.00025 0.3014313+0.0012 0.1101346+0.00013 0.0153870+3.8e-05 "
        "1.9707263+0.0043 0.1005606+4.4e-05 -0.0014228+0.00056",
    },
    32: {
        0.05: "-1.9748552+7.4e-06 0.5019267+0.0033 0.9849279+2.5e-05 0.9700878+5e-05 "
        "1.0000198+3.2e-07 0.0000000+0 0.9873741+3.8e-06",
        0.89293687: "-1.4466243+0.00016 0.9599459+0.0056 0.6629462+0.00023 0.4416940+0.00029 "
        "1.0186023+0.00014 0.0041627+9.8e-06 0.6333191+0.00048",
        1.1: "-1.1791012+0.00022 1.4671512+0.0096 0.3171505+0.00057 0.1164552+0.00037 "
        "1.4669449+0.0023 0.0240187+2.5e-05 0.0668415+0.0019",
    },
    64: {
        0.89293687: "-1.4456556+8.7e-05 0.9715007+0.0076 0.6112223+0.00028 0.3753477+0.00033 "
        "1.0175655+0.00017 0.0042287+5.6e-06 0.6230873+0.00066",
    },
}

# From long runs: the helicity modulus of 32x8, and the vortex density of 8x8, at T = 0.45.
STRIP_HELICITY = (0.8722, 0.0005)
RARE_VORTICES = (1.15e-6, 0.06e-6)

# Hasenbusch, cond-mat/0502556, Table 1, at 1/T = 1.1199: helicity/T, ξ/L and V m².
HASENBUSCH_BETA = 1.1199
HASENBUSCH = {
    16: ((0.72536, 7e-5), (0.79953, 17e-5), (133.011, 0.009)),
    32: ((0.70883, 7e-5), (0.79231, 18e-5), (452.114, 0.031)),
}

# T: ln Z and its error at L = 16, by thermodynamic integration of that same independent code.
XY_LOG_Z_16 = {0.5: (1032.06, 0.02), T_BKT: (665.50, 0.02), 2.0: (503.99, 0.01)}

# L: ln Z and its error at λ = 0.022, by thermodynamic integration of the data of arXiv:2607.15682.
PHI4_KAPPAS = (0.2, 0.27, 0.3)
PHI4_LOG_Z = {
    4: ((10.05023, 12.1128, 17.5208), (0.00026, 0.0018, 0.0036)),
    8: ((40.05344, 46.0073, 67.8220), (0.00047, 0.0042, 0.0084)),
}


def xy_exact(side: int) -> np.ndarray:
    """The temperatures, ln Z and the energies."""
    return np.array([(t, *values) for (size, t), values in XY_EXACT.items() if size == side]).T


def xy_monte_carlo(side: int) -> tuple[list[float], dict[str, np.ndarray]]:
    """The temperatures, and each observable's values and errors."""
    rows = _XY_MONTE_CARLO[side]
    cells = np.array([[cell.split("+") for cell in row.split()] for row in rows.values()], float)
    return list(rows), dict(zip(_COLUMNS, cells.transpose(1, 2, 0), strict=True))


# By the flags of each ensemble: values with their errors, from an independent tempering code and
# integration of its energy.
GRAPHS = {
    "--size=8x8 --flux=0.5 --temperatures=0.45": {
        "energy": (-1.11804, 0.00044),
        "specific_heat": (1.27176, 0.0087),
        "log_z": (215.42811, 0.03),
    },
    "--size=6x6 --lattice=triangular --coupling=-1 --temperatures=0.52": {
        "energy": (-1.14984, 0.00049),
        "specific_heat": (1.2409, 0.011),
        "log_z": (114.25112, 0.012),
    },
    "--size=4x4 --lattice=honeycomb --temperatures=0.6": {
        "energy": (-1.15482, 0.00041),
        "specific_heat": (0.79424, 0.0047),
        "log_z": (91.713, 0.018),
    },
    "--size=4x4 --lattice=kagome --temperatures=0.85": {
        "energy": (-1.49657, 0.00071),
        "specific_heat": (0.84816, 0.0067),
        "log_z": (130.54115, 0.016),
    },
    "--size=8x8 --boundary=open --temperatures=0.9": {
        "energy": (-1.15393, 0.00078),
        "specific_heat": (1.02039, 0.0073),
        "log_z": (157.08165, 0.013),
    },
    "--size=8x8 --twist=3.141592653589793 --temperatures=0.9": {
        "energy": (-1.33885, 0.00081),
        "specific_heat": (1.03747, 0.0052),
        "log_z": (163.89476, 0.021),
    },
    "--size=4x4x4 --model=heisenberg --temperatures=1.3": {
        "energy": (-1.42151, 0.0011),
        "specific_heat": (1.6664, 0.012),
        "log_z": (187.73594, 0.012),
    },
}
