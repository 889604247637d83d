"""The three long tasks of MEDIC (Bhambri et al., 2024), which come from Guan et al. (2022)."""
