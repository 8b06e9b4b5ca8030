#include "check.h"

int main(int argc, char **argv)
{
    test_run(argc, argv, true, NULL);
    return 0;
}
