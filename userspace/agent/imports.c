#include "agent/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/lock.h"

struct object {
	struct object *next;
	uintptr_t base;
	const ElfW(Dyn) * dynamic;
	uintptr_t sealed_start, sealed_end; /* the pages that the loader made read-only */
	char path[];
};

struct search {
	const char *library;
	const struct import *imports;
	size_t count;
	struct object *found;
};

static uintptr_t value_of(const struct object *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader relocates these where it can write to the dynamic section. */
static const void *table_of(const struct object *object, ElfW(Sxword) tag)
{
	uintptr_t address = value_of(object, tag);

	return (const void *)(address && address < object->base ? address + object->base : address);
}

static bool needs(const struct object *object, const char *library)
{
	const char *texts = table_of(object, DT_STRTAB);

	for (const ElfW(Dyn) *entry = object->dynamic; texts && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_NEEDED && strstr(texts + entry->d_un.d_val, library))
			return true;
	return false;
}

typedef bool slot_visitor(const struct object *object, void **slot, void *replacement);

static bool visit_table(const struct object *object, const ElfW(Rela) * relocations, size_t first,
			size_t size, const struct import *import, slot_visitor *visit)
{
	const ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
	const char *texts = table_of(object, DT_STRTAB);

	for (size_t i = first; relocations && i < size / sizeof(*relocations); i++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
		uint32_t type = ELF64_R_TYPE(relocations[i].r_info);

		if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
		    symbol->st_shndx == SHN_UNDEF &&
		    !strcmp(texts + symbol->st_name, import->name) &&
		    !visit(object, (void **)(object->base + relocations[i].r_offset),
			   import->replacement))
			return false;
	}
	return true;
}

/* Ends with false as soon as a visit does. */
static bool visit_slots(const struct object *object, const struct import *imports, size_t count,
			slot_visitor *visit)
{
	for (size_t i = 0; i < count; i++)
		if (!visit_table(object, table_of(object, DT_JMPREL), 0,
				 value_of(object, DT_PLTRELSZ), &imports[i], visit) ||
		    !visit_table(object, table_of(object, DT_RELA), value_of(object, DT_RELACOUNT),
				 value_of(object, DT_RELASZ), &imports[i], visit))
			return false;
	return true;
}

static bool is_replaced(const struct object *object __attribute__((unused)), void **slot,
			void *replacement)
{
	return *slot == replacement;
}

/*
 * An object that is done is passed over. Opening it again would wait for every library that another
 * thread is loading, perhaps while our caller holds a lock that its constructor wants.
 */
static int consider(struct dl_phdr_info *info, size_t size __attribute__((unused)), void *context)
{
	struct search *search = context;
	struct object object = { .next = search->found, .base = info->dlpi_addr };
	uintptr_t page_mask = -(uintptr_t)getpagesize();

	for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++) {
		uintptr_t start = object.base + part->p_vaddr;

		if (part->p_type == PT_DYNAMIC)
			object.dynamic = (const void *)start;
		if (part->p_type == PT_GNU_RELRO) {
			object.sealed_start = start & page_mask;
			object.sealed_end = (start + part->p_memsz) & page_mask;
		}
	}
	if (!object.dynamic || !needs(&object, search->library) ||
	    visit_slots(&object, search->imports, search->count, is_replaced))
		return 0;

	size_t path_size = strlen(info->dlpi_name) + 1;
	struct object *copy = malloc(sizeof(*copy) + path_size);

	if (copy) {
		*copy = object;
		memcpy(copy->path, info->dlpi_name, path_size);
		search->found = copy;
	}
	return 0;
}

/* Our lock keeps fork() out: a child would inherit the loader's, held for good. */
static struct object *find_objects(struct search search)
{
	HOLD_LOCK_OR_RETURN(NULL);
	dl_iterate_phdr(consider, &search);
	return search.found;
}

/* Whether the object's calls go to the import's original, which the first object decides. */
static bool find_original(void *handle, struct import *import)
{
	void *function = dlsym(RTLD_DEFAULT, import->name) ?: dlsym(handle, import->name);
	void *original = NULL;
	const ElfW(Sym) *symbol = NULL;
	Dl_info place;

	/* An undefined symbol with an address is a stub, which would call the replacement again. */
	if (!function || !dladdr1(function, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
	    symbol->st_shndx == SHN_UNDEF)
		return false;
	if (!atomic_compare_exchange_strong(&import->original, &original, function))
		return original == function;
	dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	return true;
}

static bool write_slot(const struct object *object, void **slot, void *function)
{
	bool is_sealed =
		(uintptr_t)slot >= object->sealed_start && (uintptr_t)slot < object->sealed_end;
	void *page = (void *)((uintptr_t)slot & -(uintptr_t)getpagesize());

	if (*slot == function)
		return true;
	if (is_sealed && mprotect(page, 1, PROT_READ | PROT_WRITE))
		return false;
	__atomic_store_n(slot, function, __ATOMIC_RELEASE);
	if (is_sealed)
		mprotect(page, 1, PROT_READ);
	return true;
}

/* The lock keeps another thread from sealing a page again before this one has written to it. */
static bool replace_all(const struct object *object, const struct import *imports, size_t count)
{
	HOLD_LOCK_OR_RETURN(false);
	return visit_slots(object, imports, count, write_slot);
}

/* dlopen() waits until the object is relocated, and keeps it from being unloaded. */
static bool replace_in_object(const struct object *object, struct import *imports, size_t count)
{
	void *handle = dlopen(*object->path ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
	const struct link_map *map = NULL;
	bool is_done = true;

	if (!handle)
		return true;
	if (!dlinfo(handle, RTLD_DI_LINKMAP, &map) && map->l_ld == object->dynamic) {
		for (size_t i = 0; i < count; i++)
			is_done &= find_original(handle, &imports[i]);
		is_done = is_done && replace_all(object, imports, count);
	}
	dlclose(handle);
	return is_done;
}

bool imports_replace(const char *library, struct import *imports, size_t count)
{
	struct search search = { library, imports, count, NULL };
	bool is_done = true;

	for (struct object *object = find_objects(search), *next; object; object = next) {
		is_done &= replace_in_object(object, imports, count);
		next = object->next;
		free(object);
		/* The program is not to find an error of ours. */
		dlerror();
	}
	return is_done;
}

struct export_change {
	ElfW(Sym) * symbol;
	void *function;
};

static int protection_of(const ElfW(Phdr) * part)
{
	return PROT_READ | (part->p_flags & PF_W ? PROT_WRITE : 0) |
	       (part->p_flags & PF_X ? PROT_EXEC : 0);
}

static int change_if_owner(struct dl_phdr_info *info, size_t size __attribute__((unused)),
			   void *context)
{
	const struct export_change *change = context;
	ElfW(Addr) *value = &change->symbol->st_value;
	void *page = (void *)((uintptr_t)value & -(uintptr_t)getpagesize());

	for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++) {
		if (part->p_type != PT_LOAD ||
		    (uintptr_t)value - info->dlpi_addr - part->p_vaddr >= part->p_memsz)
			continue;
		if (!mprotect(page, 1, protection_of(part) | PROT_WRITE)) {
			__atomic_store_n(value, (uintptr_t)change->function - info->dlpi_addr,
					 __ATOMIC_RELEASE);
			mprotect(page, 1, protection_of(part));
		}
		return 1;
	}
	return 0;
}

void imports_replace_export(const struct import *import)
{
	struct export_change change = { .function = import->replacement };
	Dl_info place;

	if (!dladdr1(import->original, &place, (void **)&change.symbol, RTLD_DL_SYMENT) ||
	    !change.symbol || strcmp(place.dli_sname, import->name) != 0)
		return;
	HOLD_LOCK_OR_RETURN();
	dl_iterate_phdr(change_if_owner, &change);
}

const char *imports_soname(void *library)
{
	const struct link_map *map;

	if (dlinfo(library, RTLD_DI_LINKMAP, &map))
		return "";

	struct object object = { .base = map->l_addr, .dynamic = map->l_ld };

	/* Every table of strings begins with an empty one. */
	return (const char *)table_of(&object, DT_STRTAB) + value_of(&object, DT_SONAME);
}
