/* The H100's machine file, as data of the static library. */
#ifdef __APPLE__
#define SECTION ".const\n"
#define HIDDEN ".private_extern "
#define SYMBOL(name) "_" #name
#else
#define SECTION ".section .rodata\n"
#define HIDDEN ".hidden "
#define SYMBOL(name) #name
#endif

#define LABEL(name) ".global " SYMBOL(name) "\n" HIDDEN SYMBOL(name) "\n" SYMBOL(name) ":\n"

__asm__(SECTION LABEL(embedded_h100) ".incbin \"" H100_FILE
                                     "\"\n" LABEL(embedded_h100_end) ".text");

/* ISO C asks for a declaration in every file. */
extern const unsigned char embedded_h100[], embedded_h100_end[];
