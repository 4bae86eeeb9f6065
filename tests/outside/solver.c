/* y = a / (1 + b t) at each time t. With a > 1.3, it goes wrong in the way that argv[1] names. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    double a, b, t;
    FILE *in = fopen("input.txt", "r");
    if (fscanf(in, "%lf %lf", &a, &b) != 2) return 2;
    const char *fault = a > 1.3 ? argv[1] : "";
    if (!strcmp(fault, "silence")) return 0;
    if (!strcmp(fault, "hang") || !strcmp(fault, "daemon")) {
        int ready[2];
        if (pipe(ready)) return 2;
        if (!fork()) { /* a child that leaves the group, as the ranks of an MPI solver do */
            setsid();
            fclose(fopen(argv[2], "w"));
            close(ready[1]);
            for (;;) pause();
        }
        close(ready[1]);
        if (read(ready[0], &t, 1)) return 2;
        while (!strcmp(fault, "hang")) pause();
    }
    FILE *out = fopen("output.txt", "w");
    for (int row = 0; fscanf(in, "%lf", &t) == 1; row++) {
        if (row == 1 && !strcmp(fault, "short")) continue;
        if (row == 1 && !strcmp(fault, "garbage")) fputs("1.5\xff***\n", out);
        else if (row == 1 && !strcmp(fault, "nan")) fputs("-nan\n", out);
        else fprintf(out, "%.17g\n", a / (1 + b * t));
    }
    fclose(out);
    if (!strcmp(fault, "crash")) raise(SIGSEGV);
    if (!strcmp(fault, "killed")) raise(SIGKILL);
    if (!strcmp(fault, "full")) return fputs("write: No space left on device\n", stderr), 1;
    if (!strcmp(fault, "exit")) return fputs("no convergence\n", stderr), 3;
    return 0;
}
