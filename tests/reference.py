"""Values that do not come from xyjax, each with its origin. J = 1 throughout."""

import numpy as np
from scipy import special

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
}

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


def xy_exact(side):
    """The temperatures, ln Z and the energies."""
    return np.array([(t, *values) for (size, t), values in XY_EXACT.items() if size == side]).T


def xy_monte_carlo(side):
    """The temperatures, and each observable's values and errors."""
    rows = _XY_MONTE_CARLO[side]
    cells = np.array([[cell.split("+") for cell in row.split()] for row in rows.values()], float)
    return list(rows), dict(zip(_COLUMNS, cells.transpose(1, 2, 0), strict=True))


def ring(sites, temperature, bond=lambda delta: -np.cos(delta)):
    """ln Z and the energy per site of a ring, from the eigenvalues of its transfer operator."""
    energies = bond(np.linspace(0, 2 * np.pi, 2048, endpoint=False))
    weights = np.exp(-(energies - energies.min()) / temperature)
    values, slopes = (2 * np.pi * np.fft.ifft(f) for f in (weights, energies * weights))
    ratios = values / values[0]
    total = (ratios**sites).sum().real
    log_z = sites * (np.log(values[0].real) - energies.min() / temperature) + np.log(total)
    return log_z, (ratios ** (sites - 1) * slopes / values[0]).sum().real / total


def ring_helicity(sites, temperature):
    """N ∂²F/∂φ² for a twist φ through the whole ring, from Z(φ) = Σ Iₙ(1/T)^N exp(inφ)."""
    orders = np.arange(-200, 201)
    weights = (special.ive(orders, 1 / temperature) / special.ive(0, 1 / temperature)) ** sites
    return sites * temperature * (orders**2 @ weights) / weights.sum()


def free_field(shape, kappa):
    """ln Z and G(r) along the first axis at λ = 0."""
    waves = np.meshgrid(*(2 * np.pi * np.arange(side) / side for side in shape), indexing="ij")
    kernel = 1 - 2 * kappa * sum(np.cos(k) for k in waves)
    correlation = [(np.cos(r * waves[0]) / (2 * kernel)).mean() for r in range(shape[0] // 2 + 1)]
    return np.log(np.pi / kernel).sum() / 2, np.array(correlation)
