// A PKCS#11 module that wraps SoftHSM and behaves as OpenSC does with a Pico HSM or Nitrokey HSM.
// Each card's state is a file beside softhsm2.conf, which card-model.ts lays out and steers.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CK_PTR *
#define CK_DECLARE_FUNCTION(type, name) type name
#define CK_DECLARE_FUNCTION_POINTER(type, name) type(*name)
#define CK_CALLBACK_FUNCTION(type, name) type(*name)
#include <pkcs11.h>

#include "layout.h"

#define MAX_SLOTS 16
#define MAX_CACHED 4096
#define MAX_ATTRIBUTES 16
#define MAX_LABEL 254
#define MAX_VALUE 4032
#define OVERSIZE_STORED 3808
#define PIN_TRIES 3
#define TRY(call) do { CK_RV failure = (call); if (failure != CKR_OK) return failure; } while (0)

static CK_FUNCTION_LIST_PTR soft;
static CK_FUNCTION_LIST model;
static struct { CK_SLOT_ID id; volatile int32_t *state; int32_t plugs; } slots[MAX_SLOTS];
static int slot_count;
// The card of the last call that named a slot. A process uses one card at a time.
static volatile int32_t *card;
static int32_t plugs_seen, logins_ended_seen;
// What OpenSC read at login or has written since. `stored` differs from `handle` after a hidden write error.
static struct { CK_OBJECT_HANDLE handle, stored; } cache[MAX_CACHED];
static int cache_count;

static void pad(CK_UTF8CHAR *field, size_t size, const char *text) {
  memset(field, ' ', size);
  memcpy(field, text, strnlen(text, size));
}

static CK_RV select_slot(CK_SLOT_ID id) {
  int i = 0;
  while (i < slot_count && slots[i].id != id) i++;
  if (i == slot_count) {
    char path[4096];
    snprintf(path, sizeof path, "%s.card-%lu", getenv("SOFTHSM2_CONF"), id);
    int file = i < MAX_SLOTS ? open(path, O_RDWR) : -1;
    if (file < 0) return CKR_SLOT_ID_INVALID;
    slots[i].id = id;
    slots[i].state = mmap(NULL, STATE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    slots[i].plugs = slots[i].state[FIELD_plugs];
    slot_count++;
    close(file);
  }
  card = slots[i].state;
  plugs_seen = slots[i].plugs;
  return CKR_OK;
}

static int is_gone(void) { return card[FIELD_unplugged] || card[FIELD_plugs] != plugs_seen; }

static int is_logged_out(void) { return card[FIELD_loginsEnded] != logins_ended_seen; }

// Counts a call, and hangs or crashes in it if told to.
static void enter(int call) {
  __sync_fetch_and_add(&card[call], 1);
  if (card[FIELD_crashIn] == call || card[FIELD_crashIn] == ANY_CALL) {
    card[FIELD_crashIn] = 0;
    raise(SIGKILL);
  }
  while (card[FIELD_hangIn] == call || card[FIELD_hangIn] == ANY_CALL) usleep(20000);
}

// For the part of a call that goes to the card rather than the cache.
static CK_RV reach_card(void) {
  if (card[FIELD_latencyMs]) usleep(card[FIELD_latencyMs] * 1000);
  return is_gone() ? CKR_DEVICE_REMOVED : CKR_OK;
}

static CK_RV cut(void) {
  card[FIELD_unplugged] = 1;
  return CKR_GENERAL_ERROR;
}

// Starts a mutating call, and says where in it the cut falls, if it does.
static CK_RV begin_change(int call, int *cut_point) {
  enter(call);
  TRY(reach_card());
  *cut_point = card[FIELD_cutAt] > 0 && --card[FIELD_cutAt] == 0 ? card[FIELD_cutPoint] : 0;
  return *cut_point == CUT_before ? cut() : CKR_OK;
}

static CK_RV end_change(CK_RV result, int cut_point) { return cut_point ? cut() : result; }

static int cache_index(CK_OBJECT_HANDLE handle) {
  for (int i = 0; i < cache_count; i++) if (cache[i].handle == handle) return i;
  return -1;
}

static void remember(CK_OBJECT_HANDLE handle, CK_OBJECT_HANDLE stored) {
  if (cache_count == MAX_CACHED) return;
  cache[cache_count].handle = handle;
  cache[cache_count++].stored = stored;
}

static CK_ATTRIBUTE *attribute(CK_ATTRIBUTE *list, CK_ULONG count, CK_ATTRIBUTE_TYPE type) {
  for (CK_ULONG i = 0; i < count; i++) if (list[i].type == type) return &list[i];
  return NULL;
}

static int is_broken(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
  char start[sizeof BROKEN_VALUE];
  CK_ATTRIBUTE value = {CKA_VALUE, start, sizeof start};
  return soft->C_GetAttributeValue(session, object, &value, 1) == CKR_OK &&
         value.ulValueLen == strlen(BROKEN_VALUE) && memcmp(start, BROKEN_VALUE, value.ulValueLen) == 0;
}

static CK_RV initialize(CK_VOID_PTR arguments) {
  for (int i = 0; i < slot_count; i++) slots[i].plugs = slots[i].state[FIELD_plugs];
  cache_count = 0;
  return soft->C_Initialize(arguments);
}

static CK_RV get_info(CK_INFO_PTR info) {
  TRY(soft->C_GetInfo(info));
  pad(info->manufacturerID, sizeof info->manufacturerID, "OpenSC Project");
  return CKR_OK;
}

static CK_RV get_slot_list(CK_BBOOL present, CK_SLOT_ID_PTR list, CK_ULONG_PTR count) {
  CK_SLOT_ID all[MAX_SLOTS];
  CK_ULONG total, found = 0;
  TRY(soft->C_GetSlotList(present, NULL, &total));
  total = MAX_SLOTS;
  TRY(soft->C_GetSlotList(present, all, &total));
  for (CK_ULONG i = 0; i < total; i++) {
    if (select_slot(all[i]) != CKR_OK || card[FIELD_unplugged]) continue;
    if (list && found == *count) return CKR_BUFFER_TOO_SMALL;
    if (list) list[found] = all[i];
    found++;
  }
  *count = found;
  return CKR_OK;
}

static CK_RV get_slot_info(CK_SLOT_ID slot, CK_SLOT_INFO_PTR info) {
  TRY(select_slot(slot));
  TRY(soft->C_GetSlotInfo(slot, info));
  pad(info->slotDescription, sizeof info->slotDescription, (char *)&card[TEXT_reader]);
  if (is_gone()) info->flags &= ~CKF_TOKEN_PRESENT;
  return CKR_OK;
}

static CK_RV get_token_info(CK_SLOT_ID slot, CK_TOKEN_INFO_PTR info) {
  TRY(select_slot(slot));
  TRY(soft->C_GetTokenInfo(slot, info));
  int blank = card[FIELD_blank], tries = card[FIELD_triesLeft];
  pad(info->label, sizeof info->label, blank ? "" : (char *)&card[TEXT_label]);
  pad(info->serialNumber, sizeof info->serialNumber, blank ? "" : (char *)&card[TEXT_serial]);
  pad(info->manufacturerID, sizeof info->manufacturerID, (char *)&card[TEXT_manufacturer]);
  pad(info->model, sizeof info->model, "PKCS#15 emulated");
  info->ulMinPinLen = blank ? 4 : 6;
  info->ulMaxPinLen = blank ? 8 : 15;
  info->flags = CKF_RNG | CKF_TOKEN_INITIALIZED | CKF_LOGIN_REQUIRED | (blank ? 0 : CKF_USER_PIN_INITIALIZED);
  if (tries < PIN_TRIES) {
    info->flags |= tries == 0 ? CKF_USER_PIN_LOCKED : tries == 1 ? CKF_USER_PIN_FINAL_TRY : CKF_USER_PIN_COUNT_LOW;
  }
  return CKR_OK;
}

static CK_RV open_session(CK_SLOT_ID slot, CK_FLAGS flags, CK_VOID_PTR data, CK_NOTIFY notify, CK_SESSION_HANDLE_PTR session) {
  TRY(select_slot(slot));
  enter(FIELD_C_OpenSession);
  TRY(reach_card());
  return soft->C_OpenSession(slot, flags, data, notify, session);
}

static CK_RV get_session_info(CK_SESSION_HANDLE session, CK_SESSION_INFO_PTR info) {
  enter(FIELD_C_GetSessionInfo);
  // OpenSC 0.23 asks the card, but takes no answer for "still logged in".
  reach_card();
  TRY(soft->C_GetSessionInfo(session, info));
  if (is_logged_out()) info->state = CKS_RW_PUBLIC_SESSION;
  return CKR_OK;
}

static CK_RV allow_pin(CK_ULONG length) {
  if (length < 6 || length > 15) return CKR_PIN_LEN_RANGE;
  return card[FIELD_triesLeft] == 0 ? CKR_PIN_LOCKED : CKR_OK;
}

static CK_RV count_try(CK_RV verdict) {
  if (verdict == CKR_OK) card[FIELD_triesLeft] = PIN_TRIES;
  if (verdict == CKR_PIN_INCORRECT) {
    card[FIELD_triesLeft]--;
    card[FIELD_wrongPins]++;
  }
  return verdict;
}

static CK_RV login(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_UTF8CHAR_PTR pin, CK_ULONG length) {
  enter(FIELD_C_Login);
  TRY(reach_card());
  logins_ended_seen = card[FIELD_loginsEnded];
  if (user == CKU_SO) return soft->C_Login(session, user, pin, length);
  TRY(allow_pin(length));
  TRY(count_try(soft->C_Login(session, user, pin, length)));
  CK_OBJECT_HANDLE object;
  CK_ULONG found;
  cache_count = 0;
  TRY(soft->C_FindObjectsInit(session, NULL, 0));
  while (soft->C_FindObjects(session, &object, 1, &found) == CKR_OK && found) remember(object, object);
  return soft->C_FindObjectsFinal(session);
}

static CK_RV set_pin(CK_SESSION_HANDLE session, CK_UTF8CHAR_PTR old, CK_ULONG old_length, CK_UTF8CHAR_PTR pin, CK_ULONG length) {
  int cut_point;
  TRY(begin_change(FIELD_C_SetPIN, &cut_point));
  TRY(allow_pin(length));
  return end_change(count_try(soft->C_SetPIN(session, old, old_length, pin, length)), cut_point);
}

static CK_RV init_pin(CK_SESSION_HANDLE session, CK_UTF8CHAR_PTR pin, CK_ULONG length) {
  int cut_point;
  TRY(begin_change(FIELD_C_InitPIN, &cut_point));
  return end_change(count_try(soft->C_InitPIN(session, pin, length)), cut_point);
}

// Like the real card, it takes any SO PIN when blank, and sets a temporary user PIN.
static CK_RV init_token(CK_SLOT_ID slot, CK_UTF8CHAR_PTR so_pin, CK_ULONG length, CK_UTF8CHAR_PTR label) {
  int cut_point;
  CK_SESSION_HANDLE session;
  TRY(select_slot(slot));
  TRY(begin_change(FIELD_C_InitToken, &cut_point));
  if (length != 16) return CKR_DATA_INVALID;
  if (label[0] != ' ') return cut();
  CK_UTF8CHAR_PTR current = card[FIELD_blank] ? (CK_UTF8CHAR_PTR)FIRST_SO_PIN : so_pin;
  TRY(soft->C_InitToken(slot, current, length, label));
  TRY(soft->C_OpenSession(slot, CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &session));
  TRY(soft->C_Login(session, CKU_SO, current, length));
  TRY(soft->C_SetPIN(session, current, length, so_pin, length));
  TRY(soft->C_InitPIN(session, so_pin, 6));
  card[FIELD_blank] = 0;
  TRY(soft->C_CloseSession(session));
  // OpenSC goes on to encode the empty label, and fails.
  return end_change(CKR_GENERAL_ERROR, cut_point);
}

static CK_RV find_objects_init(CK_SESSION_HANDLE session, CK_ATTRIBUTE_PTR wanted, CK_ULONG count) {
  enter(FIELD_C_FindObjectsInit);
  // A write that only the cache holds is a session object underneath.
  CK_ATTRIBUTE rest[MAX_ATTRIBUTES];
  CK_ULONG kept = 0;
  for (CK_ULONG i = 0; i < count && kept < MAX_ATTRIBUTES; i++) if (wanted[i].type != CKA_TOKEN) rest[kept++] = wanted[i];
  return soft->C_FindObjectsInit(session, rest, kept);
}

static CK_RV find_objects(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE_PTR objects, CK_ULONG max, CK_ULONG_PTR count) {
  CK_ULONG found = 1;
  for (*count = 0; *count < max && found;) {
    TRY(soft->C_FindObjects(session, &objects[*count], 1, &found));
    if (found && cache_index(objects[*count]) >= 0) ++*count;
  }
  return CKR_OK;
}

static CK_RV get_attribute_value(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_PTR list, CK_ULONG count) {
  enter(FIELD_C_GetAttributeValue);
  CK_ATTRIBUTE *value = attribute(list, count, CKA_VALUE);
  if (value && cache_index(object) >= 0) {
    TRY(reach_card());
    if (is_logged_out()) return CKR_USER_NOT_LOGGED_IN;
    if (is_broken(session, object)) return CKR_GENERAL_ERROR;
    if (value->pValue) card[FIELD_valueReads]++;
  }
  return soft->C_GetAttributeValue(session, object, list, count);
}

static CK_RV create_object(CK_SESSION_HANDLE session, CK_ATTRIBUTE_PTR given, CK_ULONG count, CK_OBJECT_HANDLE_PTR object) {
  int cut_point;
  TRY(begin_change(FIELD_C_CreateObject, &cut_point));
  // The descriptor is written last, so half an object is none.
  if (cut_point == CUT_inside) return cut();
  if (is_logged_out()) return CKR_USER_NOT_LOGGED_IN;
  if (count > MAX_ATTRIBUTES) return CKR_ARGUMENTS_BAD;
  CK_ATTRIBUTE list[MAX_ATTRIBUTES];
  memcpy(list, given, count * sizeof *list);
  CK_ATTRIBUTE *value = attribute(list, count, CKA_VALUE), *label = attribute(list, count, CKA_LABEL);
  CK_ATTRIBUTE *token = attribute(list, count, CKA_TOKEN);
  if (!value || !label || !token || value->ulValueLen == 0) return CKR_ARGUMENTS_BAD;
  if (label->ulValueLen > MAX_LABEL) label->ulValueLen = MAX_LABEL;
  *object = (CK_OBJECT_HANDLE)-2;
  if (cache_count >= card[FIELD_maxObjects]) return end_change(CKR_OK, cut_point);

  CK_ULONG length = value->ulValueLen;
  CK_OBJECT_HANDLE stored = CK_INVALID_HANDLE;
  if (length > MAX_VALUE) value->ulValueLen = OVERSIZE_STORED;
  if (card[FIELD_failedWrites] > 0) {
    card[FIELD_failedWrites]--;
    value->ulValueLen = card[FIELD_truncatesWrites] ? length / 2 : 0;
  }
  if (value->ulValueLen > 0) TRY(soft->C_CreateObject(session, list, count, &stored));
  *object = stored;
  if (value->ulValueLen != length) {
    CK_BBOOL no = CK_FALSE;
    token->pValue = &no;
    value->ulValueLen = length;
    TRY(soft->C_CreateObject(session, list, count, object));
  }
  remember(*object, stored);
  return end_change(CKR_OK, cut_point);
}

// The value goes first, which leaves a descriptor that can be neither read nor destroyed.
static void leave_descriptor(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
  char label[MAX_LABEL], application[MAX_LABEL];
  CK_OBJECT_CLASS data = CKO_DATA;
  CK_BBOOL yes = CK_TRUE;
  CK_ATTRIBUTE list[] = {
      {CKA_LABEL, label, sizeof label}, {CKA_APPLICATION, application, sizeof application},
      {CKA_CLASS, &data, sizeof data},  {CKA_TOKEN, &yes, 1},
      {CKA_PRIVATE, &yes, 1},           {CKA_VALUE, BROKEN_VALUE, strlen(BROKEN_VALUE)},
  };
  if (soft->C_GetAttributeValue(session, object, list, 2) == CKR_OK) soft->C_CreateObject(session, list, 6, &object);
}

static CK_RV destroy_object(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
  int cut_point, index = cache_index(object);
  // Such as a derived key, which never was on the card.
  if (index < 0) return soft->C_DestroyObject(session, object);
  TRY(begin_change(FIELD_C_DestroyObject, &cut_point));
  if (is_logged_out()) return CKR_USER_NOT_LOGGED_IN;
  if (is_broken(session, object)) return end_change(CKR_GENERAL_ERROR, cut_point);
  if (cut_point == CUT_inside) leave_descriptor(session, object);
  if (cache[index].stored != object) soft->C_DestroyObject(session, cache[index].stored);
  cache[index] = cache[--cache_count];
  return end_change(soft->C_DestroyObject(session, object), cut_point);
}

static CK_RV set_attribute_value(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_PTR list, CK_ULONG count) {
  int cut_point;
  TRY(begin_change(FIELD_C_SetAttributeValue, &cut_point));
  if (count != 1 || list->type != CKA_LABEL) return CKR_DATA_INVALID;
  CK_ATTRIBUTE label = {CKA_LABEL, list->pValue, list->ulValueLen > MAX_LABEL ? MAX_LABEL : list->ulValueLen};
  return end_change(soft->C_SetAttributeValue(session, object, &label, 1), cut_point);
}

static CK_RV generate_key_pair(CK_SESSION_HANDLE session, CK_MECHANISM_PTR mechanism, CK_ATTRIBUTE_PTR public_list,
                               CK_ULONG public_count, CK_ATTRIBUTE_PTR private_list, CK_ULONG private_count,
                               CK_OBJECT_HANDLE_PTR public_key, CK_OBJECT_HANDLE_PTR private_key) {
  int cut_point;
  TRY(begin_change(FIELD_C_GenerateKeyPair, &cut_point));
  *public_key = *private_key = (CK_OBJECT_HANDLE)-2;
  if (cache_count + 2 > card[FIELD_maxObjects]) return end_change(CKR_OK, cut_point);
  TRY(soft->C_GenerateKeyPair(session, mechanism, public_list, public_count, private_list, private_count, public_key, private_key));
  if (cut_point == CUT_inside) soft->C_DestroyObject(session, *public_key);
  remember(*public_key, *public_key);
  remember(*private_key, *private_key);
  return end_change(CKR_OK, cut_point);
}

static CK_RV derive_key(CK_SESSION_HANDLE session, CK_MECHANISM_PTR mechanism, CK_OBJECT_HANDLE base, CK_ATTRIBUTE_PTR list,
                        CK_ULONG count, CK_OBJECT_HANDLE_PTR key) {
  enter(FIELD_C_DeriveKey);
  TRY(reach_card());
  return soft->C_DeriveKey(session, mechanism, base, list, count, key);
}

static CK_RV generate_random(CK_SESSION_HANDLE session, CK_BYTE_PTR bytes, CK_ULONG length) {
  enter(FIELD_C_GenerateRandom);
  TRY(reach_card());
  return soft->C_GenerateRandom(session, bytes, length);
}

CK_RV C_GetFunctionList(CK_FUNCTION_LIST_PTR_PTR list) {
  CK_C_GetFunctionList get_soft = (CK_C_GetFunctionList)dlsym(dlopen(SOFTHSM, RTLD_NOW | RTLD_LOCAL), "C_GetFunctionList");
  TRY(get_soft(&soft));
  model = *soft;
  model.C_Initialize = initialize;
  model.C_GetInfo = get_info;
  model.C_GetSlotList = get_slot_list;
  model.C_GetSlotInfo = get_slot_info;
  model.C_GetTokenInfo = get_token_info;
  model.C_OpenSession = open_session;
  model.C_GetSessionInfo = get_session_info;
  model.C_Login = login;
  model.C_SetPIN = set_pin;
  model.C_InitPIN = init_pin;
  model.C_InitToken = init_token;
  model.C_FindObjectsInit = find_objects_init;
  model.C_FindObjects = find_objects;
  model.C_GetAttributeValue = get_attribute_value;
  model.C_CreateObject = create_object;
  model.C_DestroyObject = destroy_object;
  model.C_SetAttributeValue = set_attribute_value;
  model.C_GenerateKeyPair = generate_key_pair;
  model.C_DeriveKey = derive_key;
  model.C_GenerateRandom = generate_random;
  *list = &model;
  return CKR_OK;
}
