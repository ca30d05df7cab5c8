#include "hook.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const Api *plugin;
static void *_Atomic last_client;  // go-xla keeps its handle private
static _Thread_local compile_request *current_request;

void trainspec_set_request(compile_request *request) { current_request = request; }

// succeeds calls the plugin and discards the error, for calls that we can do without.
static bool succeeds(int slot, void *args) {
  Error_Destroy_Args failure = {sizeof failure, NULL, plugin->slots[slot](args)};
  if (failure.error == NULL) return true;
  plugin->slots[SLOT_Error_Destroy](&failure);
  return false;
}

static bool load_cached(Client_Compile_Args *args, const compile_request *request) {
  Executable_DeserializeAndLoad_Args load = {sizeof load, NULL, args->client, request->cached, request->cached_size};
  if (!succeeds(SLOT_Executable_DeserializeAndLoad, &load)) return false;
  args->executable = load.loaded_executable;
  return true;
}

static void serialize(void *loaded, compile_request *request) {
  LoadedExecutable_GetExecutable_Args get = {sizeof get, NULL, loaded};
  if (!succeeds(SLOT_LoadedExecutable_GetExecutable, &get)) return;
  Executable_Serialize_Args out = {sizeof out, NULL, get.executable};
  if (succeeds(SLOT_Executable_Serialize, &out)) {
    request->compiled = malloc(out.serialized_bytes_size);
    request->compiled_size = out.serialized_bytes_size;
    memcpy(request->compiled, out.serialized_bytes, out.serialized_bytes_size);
    out.serialized_executable_deleter(out.serialized_executable);
  }
  Executable_Destroy_Args destroy = {sizeof destroy, NULL, get.executable};
  succeeds(SLOT_Executable_Destroy, &destroy);
}

static void *compile(void *raw) {
  Client_Compile_Args *args = raw;
  compile_request *request = current_request;
  last_client = args->client;
  if (request->cached != NULL && load_cached(args, request)) return NULL;

  // Concatenated protocol buffers merge.
  Client_Compile_Args extended = *args;
  extended.struct_size = sizeof extended;
  extended.compile_options_size += request->options_size;
  char *options = malloc(extended.compile_options_size);
  memcpy(options, args->compile_options, args->compile_options_size);
  memcpy(options + args->compile_options_size, request->options, request->options_size);
  extended.compile_options = options;
  void *error = plugin->slots[SLOT_Client_Compile](&extended);
  free(options);
  if (error != NULL) return error;
  args->executable = extended.executable;
  serialize(args->executable, request);
  return NULL;
}

// go-xla waits on the completion events if there are any. Without them a launch
// returns at once, and a failure surfaces when a result is read.
static void *execute_without_waiting(void *raw) {
  LoadedExecutable_Execute_Args *args = raw;
  args->device_complete_events = NULL;
  return plugin->slots[SLOT_LoadedExecutable_Execute](args);
}

int64_t trainspec_pool_bytes(void) {
  Client_AddressableDevices_Args devices = {sizeof devices, NULL, last_client};
  if (devices.client == NULL || !succeeds(SLOT_Client_AddressableDevices, &devices)) return 0;
  int64_t total = 0;
  for (size_t i = 0; i < devices.num_addressable_devices; i++) {
    Device_MemoryStats_Args stats = {sizeof stats, NULL, devices.addressable_devices[i]};
    if (succeeds(SLOT_Device_MemoryStats, &stats)) total += stats.pool_bytes;
  }
  return total;
}

void *trainspec_hook_plugin(const char *path, bool asynchronous, const char **error) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  const Api *(*get_api)(void) = library == NULL ? NULL : dlsym(library, "GetPjrtApi");
  if (get_api == NULL) {
    *error = strdup(dlerror());
    return NULL;
  }
  plugin = get_api();
  Api *hooked = malloc(plugin->struct_size);
  memcpy(hooked, plugin, plugin->struct_size);
  hooked->slots[SLOT_Client_Compile] = compile;
  if (asynchronous) hooked->slots[SLOT_LoadedExecutable_Execute] = execute_without_waiting;
  return hooked;
}
