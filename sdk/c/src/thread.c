#include "system.h"

#ifdef _WIN32

tri_time tri_now(void) {
    LARGE_INTEGER count;
    LARGE_INTEGER rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return SECOND + count.QuadPart / rate.QuadPart * SECOND + count.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

void tri_sleep(unsigned milliseconds) { Sleep(milliseconds); }

bool tri_mutex_init(tri_mutex *mutex) {
    InitializeSRWLock(mutex);
    return true;
}

void tri_mutex_free(tri_mutex *mutex) { (void)mutex; }
void tri_lock(tri_mutex *mutex) { AcquireSRWLockExclusive(mutex); }
void tri_unlock(tri_mutex *mutex) { ReleaseSRWLockExclusive(mutex); }

static DWORD WINAPI enter(void *argument) {
    const tri_thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

static bool start(tri_thread *thread) {
    thread->handle = CreateThread(NULL, 0, enter, thread, 0, NULL);
    return thread->handle != NULL;
}

void tri_thread_join(tri_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void tri_thread_detach(tri_thread *thread) { CloseHandle(thread->handle); }

#else

#include <time.h>

tri_time tri_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return SECOND + now.tv_sec * SECOND + now.tv_nsec / 1000;
}

void tri_sleep(unsigned milliseconds) {
    nanosleep(&(struct timespec){.tv_sec = milliseconds / 1000, .tv_nsec = (long)(milliseconds % 1000) * 1000000}, NULL);
}

bool tri_mutex_init(tri_mutex *mutex) { return pthread_mutex_init(mutex, NULL) == 0; }
void tri_mutex_free(tri_mutex *mutex) { pthread_mutex_destroy(mutex); }
void tri_lock(tri_mutex *mutex) { pthread_mutex_lock(mutex); }
void tri_unlock(tri_mutex *mutex) { pthread_mutex_unlock(mutex); }

static void *enter(void *argument) {
    const tri_thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

static bool start(tri_thread *thread) { return pthread_create(&thread->handle, NULL, enter, thread) == 0; }
void tri_thread_join(tri_thread *thread) { pthread_join(thread->handle, NULL); }
void tri_thread_detach(tri_thread *thread) { pthread_detach(thread->handle); }

#endif

bool tri_thread_start(tri_thread *thread, void (*run)(void *argument), void *argument) {
    thread->run = run;
    thread->argument = argument;
    return start(thread);
}
