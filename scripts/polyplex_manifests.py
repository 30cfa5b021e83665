"""Write the downloadable corpora of data_manifests/polyplex*, sampled as PolyPlex's notebook samples them.

python scripts/polyplex_manifests.py
"""

from itertools import groupby

from whisper.tokenizer import LANGUAGES as WHISPER

from duplex_vocab.core.files import shipped_path
from duplex_vocab.report.published import published_languages
from duplex_vocab.text.languages import resolve_language

# Each corpus's own names for those of PolyPlex's languages that it has. YODAS2's come with their shards.
YODAS2 = """
af:2 ar:154 as:2 az:4 ba:2 be:7 bg:12 bh:2 bn:92 bs:2 ca:10 cs:24 cy:2 da:6 de:369 el:18 en:500 es:483 et:2
eu:4 fa:12 fi:28 fo:2 fr:315 ga:2 gl:3 gu:8 hi:182 hr:5 ht:3 hu:32 hy:3 id:493 is:2 it:185 iw:21 ja:211 jv:2
ka:4 kk:6 km:10 kn:7 ko:391 lb:2 lo:2 lt:4 lv:2 mk:2 ml:12 mr:18 ms:8 my:2 ne:6 nl:52 no:17 oc:2 or:3 pa:5
pl:140 pt:202 ro:18 ru:500 sc:2 sd:2 si:8 sk:6 sl:4 sq:2 sr:4 su:2 sv:17 sw:4 ta:40 te:14 tg:2 th:113 tr:155
tt:2 uk:63 ur:35 uz:8 vi:465 yi:2 zh:42
"""
FLEURS = """
af_za ar_eg as_in ast_es az_az be_by bg_bg bn_in bs_ba ca_es ceb_ph cmn_hans_cn cs_cz cy_gb da_dk de_de el_gr
en_us es_419 et_ee fa_ir fi_fi fil_ph fr_fr ga_ie gl_es gu_in he_il hi_in hr_hr hu_hu hy_am id_id is_is it_it
ja_jp jv_id ka_ge kea_cv kk_kz km_kh kn_in ko_kr lb_lu lo_la lt_lt lv_lv mk_mk ml_in mr_in ms_my mt_mt my_mm
nb_no ne_np nl_nl oc_fr or_in pa_in pl_pl pt_br ro_ro ru_ru sd_in sk_sk sl_si sr_rs sv_se sw_ke ta_in te_in
tg_tj th_th tr_tr uk_ua ur_pk uz_uz vi_vn yue_hant_hk
"""
OPENSUBTITLES = """
af ar bg bn bs ca cs da de el en es et eu fa fi fr gl he hi hr hu hy id is it ja ka kk ko lt lv mk ml ms nl no
pl pt_br ro ru si sk sl sq sr sv ta te th tl tr uk ur vi zh_cn zh_tw
"""
RELABEL = {"no": "nb", "sd_in": "sd"}
WIKIPEDIA_NAMES = {"bho": "bh"}

ALIGNED_SHARDS, TEXT_SHARDS = 4, 20
# Unpacked: 4.6 hours of YODAS2, for about the notebook's 1,000 pieces, and about its 200 clips of FLEURS.
YODAS2_BYTES, FLEURS_BYTES = 800_000_000, 150_000_000
TIMINGS = """role = "timings"
format = "polyplex"
licence = "CC-BY-3.0 (YODAS2's captions) and CC-BY-4.0 (FLEURS's)"
credit = "Word timings by RetentionLabs, of YODAS2 and FLEURS. The onsets are one token late."
url = "https://huggingface.co/RetentionLabs/PolyPlex-11B-CJKE"
instructions = \"\"\"
Put the yodas_timings.json and word_timings.json of PolyPlex's notebook
in $DUPLEX_VOCAB_MIRROR/manual/polyplex-timings.
\"\"\"

[origin]
folder = "$DUPLEX_VOCAB_MIRROR/manual/polyplex-timings"
"""


def by_language(names: list[str]) -> dict[str, str]:
    return dict(sorted((resolve_language(RELABEL.get(name, name)).code, name) for name in names))


def write(file: str, head: str, sources: list[tuple[str, str]]) -> None:
    name = file.removeprefix("polyplex/").removesuffix("-text")
    text = f'# Written by scripts/polyplex_manifests.py.\nformat_version = 1\nname = "{name}"\n'
    text += head.strip() + "\n"
    text += "".join(f'\n[[sources]]\nlanguage = "{language}"\n{keys}\n' for language, keys in sources)
    shipped_path("data_manifests", f"{file}.toml").write_text(text, "utf-8")


def head(credit: str, licence: str, repo: str, keys: str) -> str:
    return (
        f'{keys}\nlicence = "{licence}"\ncredit = "{credit}"\nurl = "https://huggingface.co/datasets/{repo}"\n\n'
        f'[origin]\nhuggingface = "{repo}"'
    )


def shard_entries(pattern: str, shards: list[int]) -> list[str]:
    """An entry of `files` for each run of consecutive shards."""
    runs = [[shard for _, shard in run] for _, run in groupby(enumerate(shards), lambda at: at[1] - at[0])]
    return [f'{{ path = "{pattern}", skip = {run[0]}, take = {len(run)} }}' for run in runs]


def files_key(entries: list[str]) -> str:
    return "files = [\n" + "".join(f"  {entry},\n" for entry in entries) + "]"


def write_yodas2(aligned_languages: set[str]) -> None:
    shards, speech, text = dict(entry.split(":") for entry in YODAS2.split()), [], []
    for code, name in by_language(list(shards)).items():
        audio, captions = f"data/{name}000/audio/*.tar.gz", f"data/{name}000/text/*.json"
        count, aligned = int(shards[name]), []
        if code in aligned_languages:
            aligned = sorted({count * part // ALIGNED_SHARDS for part in range(ALIGNED_SHARDS)})
            files = files_key(shard_entries(audio, aligned) + shard_entries(captions, aligned))
            speech.append((code, f"options.max_bytes = {YODAS2_BYTES // len(aligned):_}\n{files}"))
        others = [shard for shard in range(count) if shard not in aligned][:TEXT_SHARDS]
        if others and not resolve_language(code).unspaced:
            text.append((code, files_key(shard_entries(captions, others))))
    for file, role, sources in (("yodas2", "speech", speech), ("yodas2-text", "text", text)):
        keys = f'role = "{role}"\nformat = "yodas2"'
        write(f"polyplex/{file}", head("YODAS2, by ESPnet", "CC-BY-3.0", "espnet/yodas2", keys), sources)


def write_fleurs(aligned_languages: set[str]) -> None:
    """The test split is measured on, so it is no text to grow on."""
    names, terms = by_language(FLEURS.split()), ("FLEURS, by Google", "CC-BY-4.0", "google/fleurs")
    keys = f'role = "speech"\nformat = "fleurs"\nreference = true\noptions.max_bytes = {FLEURS_BYTES:_}'
    speech = [
        (code, f'files = ["data/{name}/test.tsv", "data/{name}/audio/test.tar.gz"]')
        for code, name in names.items()
        if code in aligned_languages
    ]
    write("polyplex/fleurs", head(*terms, keys), speech)
    text = [
        (code, f'files = ["data/{name}/train.tsv", "data/{name}/dev.tsv"]') for code, name in names.items()
    ]
    write("polyplex/fleurs-text", head(*terms, 'role = "text"\nformat = "fleurs"'), text)


def write_timings() -> None:
    """For the languages whose published rates rest on real onsets."""
    yodas2 = by_language([entry.partition(":")[0] for entry in YODAS2.split()])
    fleurs, sources = by_language(FLEURS.split()), []
    reference = 'reference = true\noptional = true\nfiles = ["word_timings.json"]'
    for code, published in published_languages().items():
        if published.timing == "measured":
            sources.append((code, f'options.tier = "{yodas2[code]}000"\nfiles = ["yodas_timings.json"]'))
            if code in fleurs:
                sources.append((code, f'options.tier = "{fleurs[code]}"\n{reference}'))
    write("polyplex-timings", TIMINGS, sources)


def main() -> None:
    whisper = set(by_language(list(WHISPER)))
    write_yodas2(whisper)
    write_fleurs(whisper)
    write_timings()
    write(
        "polyplex/opensubtitles",
        'role = "text"\nformat = "opensubtitles"\noptions = { max_lines = 200_000 }\n'
        'licence = "No formal licence; OPUS asks for a link to opensubtitles.org"\n'
        'credit = "OpenSubtitles v2018, by OPUS, from opensubtitles.org"\nurl = "https://opus.nlpl.eu"\n\n'
        '[origin]\nurl = "https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/mono"',
        [(code, f'files = ["{name}.txt.gz"]') for code, name in by_language(OPENSUBTITLES.split()).items()],
    )
    # Sentences: about the notebook's 30,000 paragraphs.
    keys = 'role = "text"\nformat = "wikipedia"\nwritten = true\noptions = { max_lines = 90_000 }'
    write(
        "polyplex/wikipedia",
        head("Wikipedia, by its contributors", "CC-BY-SA-3.0 and GFDL", "wikimedia/wikipedia", keys),
        [
            (code, f'files = [{{ path = "20231101.{WIKIPEDIA_NAMES.get(code, code)}/*.parquet", take = 1 }}]')
            for code, published in published_languages().items()
            if published.text == "wikipedia"
        ],
    )


if __name__ == "__main__":
    main()
