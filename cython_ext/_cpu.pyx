"""What this processor can run. Built without extra instructions, so it is always safe to import."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS(feature) (__builtin_cpu_supports(feature) != 0)
    #else
    #define HAS(feature) 0
    #endif
    """
    bint HAS_AVX2 '(HAS("avx2") && HAS("fma"))'
    bint HAS_AVX512 '(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))'
    bint HAS_VNNI 'HAS("avx512vnni")'


def supported_variants():
    """Fastest first."""
    return ["vnni"] * (HAS_AVX512 and HAS_VNNI) + ["avx512"] * HAS_AVX512 + ["avx2"] * HAS_AVX2 + ["baseline"]
