// What the test programs share. Each prints the results of CUDA calls, and nothing that depends on the device's model.
// The `.out` file beside each is what it printed on an H200, with driver 580 and nvcc 13.0.
//
// A program is a list of sections. Each runs in a process of its own, so that it starts with a fresh device, and may
// lose it. With no argument all run, and their outputs are printed in order. With one, that section runs alone.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

// Prints a status code or any other integer, beside its source.
#define SHOW(...) printf("%s -> %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define SHOW_FLOAT(...) printf("%s -> %g\n", #__VA_ARGS__, (double)(__VA_ARGS__))
#define SHOW_TEXT(...) printf("%s -> %s\n", #__VA_ARGS__, __VA_ARGS__)
// Prints a status only if it is an error.
#define OK(...) quiet(#__VA_ARGS__, (int)(__VA_ARGS__))

inline void quiet(const char* call, int status) {
    if (status != 0) printf("%s -> %d, unexpectedly\n", call, status);
}

template <class T> T* on_device(size_t count) {
    T* address = nullptr;
    OK(cudaMalloc(&address, count * sizeof(T)));
    OK(cudaMemset(address, 0, count * sizeof(T)));
    OK(cudaDeviceSynchronize());
    return address;
}

template <class T> T fetch(const T* address) {
    T value{};
    OK(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

struct Section {
    const char* name;
    void (*run)();
    bool is_only_by_name;
};
static Section sections[32];
static int section_count;

#define SECTION(name) ANY_SECTION(name, false)
#define NAMED_SECTION(name) ANY_SECTION(name, true)
#define ANY_SECTION(name, is_only_by_name) \
    static void name(); \
    static const Section name##_entry = sections[section_count++] = {#name, name, is_only_by_name}; \
    static void name()

int main(int argc, char** argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    FILE* outputs[32];
    pid_t children[32];
    for (int i = 0; i < section_count; i++) {
        if (argc > 1 ? strcmp(argv[1], sections[i].name) != 0 : sections[i].is_only_by_name) continue;
        if (argc == 1) {
            outputs[i] = tmpfile();
            if ((children[i] = fork()) != 0) continue;
            dup2(fileno(outputs[i]), 1);
        }
        alarm(60);
        sections[i].run();
        return 0;
    }
    for (int i = 0; argc == 1 && i < section_count; i++) {
        if (sections[i].is_only_by_name) continue;
        int status;
        waitpid(children[i], &status, 0);
        printf("== %s\n", sections[i].name);
        rewind(outputs[i]);
        for (int c; (c = getc(outputs[i])) != EOF;) putchar(c);
        if (WIFSIGNALED(status)) printf("ended by signal %d\n", WTERMSIG(status));
    }
    return argc == 1 ? 0 : 2;
}
