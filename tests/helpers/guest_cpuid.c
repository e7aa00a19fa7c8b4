/* guest-cpuid LEAF: prints what the processor says of itself, as EAX, EBX, ECX and EDX. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <cpuid.h>
#else
#define __cpuid_count(leaf, subleaf, a, b, c, d) ((a) = (b) = (c) = (d) = 0 * (leaf))
#endif

int main(int argc, char **argv)
{
    unsigned a, b, c, d;
    if (argc != 2)
        return 2;
    __cpuid_count((unsigned)strtoul(argv[1], NULL, 0), 0, a, b, c, d);
    printf("%u %u %u %u\n", a, b, c, d);
    return 0;
}
