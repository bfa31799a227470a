/* The H100's machine file, as data of the static library. */
__asm__(".section .rodata\n"
        ".global embedded_h100, embedded_h100_end\n"
        ".hidden embedded_h100, embedded_h100_end\n"
        "embedded_h100:\n"
        ".incbin \"" H100_FILE "\"\n"
        "embedded_h100_end:\n"
        ".previous");

/* ISO C asks for a declaration in every file. */
extern const unsigned char embedded_h100[], embedded_h100_end[];
