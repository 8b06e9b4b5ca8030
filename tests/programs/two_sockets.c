/* usage: two_sockets ADAPTER ADAPTER. Prints a machine with a core, a GPU and an adapter on each.
 */
#include "machine.h"

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    machine_write(&(struct machine){2, 1, 1, 1, 1, (const char *const *)argv + 1}, stdout);
    return 0;
}
