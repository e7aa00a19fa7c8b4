/* Stands in for QEMU, whose serial port takes a quarter of a minute for as much: writes 1 MiB and
 * one other byte to the console, and waits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static const char option[] = "socket,id=console,fd=";
    static char text[1024 * 1024 + 1];
    int console = -1;
    if (strcmp(argv[argc - 1], "help") == 0)
        return puts("Supported machines are:\nmicrovm  microvm (i386)") < 0;
    for (int i = 1; i < argc; i++)
        if (strncmp(argv[i], option, strlen(option)) == 0)
            console = (int)strtol(argv[i] + strlen(option), NULL, 10);
    memset(text, 'k', sizeof text - 1);
    return write(console, text, sizeof text) != sizeof text || read(console, text, 1) < 0;
}
