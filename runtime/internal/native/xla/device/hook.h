// The few parts of the PJRT C API that we use. The ABI only grows at the
// end of each struct; hook_test.go checks these against pjrt_c_api.h.
#ifndef TRAINSPEC_HOOK_H
#define TRAINSPEC_HOOK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  SLOT_Error_Destroy = 0,
  SLOT_Client_AddressableDevices = 16,
  SLOT_Client_Compile = 20,
  SLOT_Device_MemoryStats = 34,
  SLOT_Executable_Destroy = 40,
  SLOT_Executable_Serialize = 49,
  SLOT_LoadedExecutable_GetExecutable = 51,
  SLOT_LoadedExecutable_Execute = 55,
  SLOT_Executable_DeserializeAndLoad = 56,
};

typedef void *(*api_function)(void *args);

#define HEADER        \
  size_t struct_size; \
  void *extension_start

typedef struct {
  HEADER;
  struct {
    HEADER;
    int major_version, minor_version;
  } version;
  api_function slots[];
} Api;

typedef struct {
  HEADER;
  void *error;
} Error_Destroy_Args;

typedef struct {
  HEADER;
  void *client;
  const void *program;
  const char *compile_options;
  size_t compile_options_size;
  void *executable;
} Client_Compile_Args;

typedef struct {
  HEADER;
  void *executable;
} Executable_Destroy_Args;

typedef struct {
  HEADER;
  void *executable;
  const char *serialized_bytes;
  size_t serialized_bytes_size;
  void *serialized_executable;
  void (*serialized_executable_deleter)(void *);
} Executable_Serialize_Args;

typedef struct {
  HEADER;
  void *loaded_executable;
  void *executable;
} LoadedExecutable_GetExecutable_Args;

typedef struct {
  HEADER;
  void *executable;
  void *options;
  void *argument_lists;
  size_t num_devices;
  size_t num_args;
  void *output_lists;
  void *device_complete_events;
} LoadedExecutable_Execute_Args;

typedef struct {
  HEADER;
  void *client;
  const char *serialized_executable;
  size_t serialized_executable_size;
  void *loaded_executable;
  const char *overridden_serialized_compile_options;
  size_t overridden_serialized_compile_options_size;
} Executable_DeserializeAndLoad_Args;

typedef struct {
  HEADER;
  void *client;
  void *const *addressable_devices;
  size_t num_addressable_devices;
} Client_AddressableDevices_Args;

typedef struct {
  HEADER;
  void *device;
  int64_t other_statistics[17];
  int64_t pool_bytes;
  int64_t later_statistics[32];  // a plugin refuses a struct that is shorter than its own
} Device_MemoryStats_Args;

// A compile_request steers the next compile on the calling thread.
typedef struct {
  char *options;  // CompileOptionsProto fields, appended to go-xla's
  size_t options_size;
  char *cached;  // a serialised executable to load instead, or NULL
  size_t cached_size;
  char *compiled;  // out: the serialised executable if one was compiled; the caller frees it
  size_t compiled_size;
} compile_request;

// Loads a plugin and returns a copy of its table with our hooks in it, or NULL and *error.
void *trainspec_hook_plugin(const char *path, bool asynchronous, const char **error);
void trainspec_set_request(compile_request *request);
// The memory that the client which compiled last has taken for its devices, or 0 if it does not say.
int64_t trainspec_pool_bytes(void);

#endif
