# The UTC offsets of time zone abbreviations, such as CEST.

from libc.string cimport memcmp, strlen

from logferry_native.core.memory cimport Slice


cdef extern from *:
    """
    /* The abbreviations that have one meaning in today's tzdata, and North America's CST, CDT and PST.
       IST is left out: it is used in India, Ireland and Israel. */
    typedef struct { const char* name; int minutes; } ZoneName;
    static const ZoneName ZONE_NAMES[] = {
        {"UTC", 0}, {"GMT", 0}, {"UT", 0}, {"Z", 0},
        {"EST", -300}, {"EDT", -240}, {"CST", -360}, {"CDT", -300}, {"MST", -420}, {"MDT", -360},
        {"PST", -480}, {"PDT", -420}, {"AKST", -540}, {"AKDT", -480}, {"HST", -600}, {"HDT", -540},
        {"AST", -240}, {"ADT", -180}, {"NST", -210}, {"NDT", -150},
        {"WET", 0}, {"WEST", 60}, {"BST", 60}, {"CET", 60}, {"CEST", 120}, {"MET", 60}, {"MEST", 120},
        {"EET", 120}, {"EEST", 180}, {"MSK", 180},
        {"WAT", 60}, {"CAT", 120}, {"SAST", 120}, {"EAT", 180},
        {"IDT", 180}, {"PKT", 300}, {"WIB", 420}, {"WITA", 480}, {"WIT", 540}, {"HKT", 480}, {"JST", 540},
        {"KST", 540},
        {"AWST", 480}, {"ACST", 570}, {"ACDT", 630}, {"AEST", 600}, {"AEDT", 660}, {"NZST", 720},
        {"NZDT", 780}, {"ChST", 600}, {"SST", -660},
        /* Names with one meaning that tzdata has replaced by numbers, and that Java and others still write. */
        {"SGT", 480}, {"MYT", 480}, {"PHT", 480}, {"BNT", 480}, {"ICT", 420}, {"NPT", 345}, {"BTT", 360},
        {"UZT", 300}, {"AFT", 270}, {"IRST", 210}, {"IRDT", 270}, {"TRT", 180}, {"PGT", 600}, {"FJT", 720},
        {"BRT", -180}, {"BRST", -120}, {"ART", -180}, {"UYT", -180}, {"CLT", -240}, {"CLST", -180},
        {"BOT", -240}, {"VET", -240}, {"COT", -300}, {"PET", -300},
        {NULL, 0},
    };
    """
    ctypedef struct ZoneName:
        const char* name
        int minutes
    const ZoneName* ZONE_NAMES


cdef inline bint offset_of_zone_name(Slice name, int* seconds) noexcept nogil:
    """Find the seconds east of UTC. Case matters, so that words such as "west" and "cat" are not zones."""
    cdef const ZoneName* zone = ZONE_NAMES
    while zone.name:
        if strlen(zone.name) == name.size and memcmp(zone.name, name.data, name.size) == 0:
            seconds[0] = 60 * zone.minutes
            return True
        zone += 1
    return False
