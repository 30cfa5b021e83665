"""Write the downloadable corpora of data_manifests/polyplex/, by the rule in docs/building-a-vocabulary.md.

python scripts/polyplex_manifests.py
"""

from whisper.tokenizer import LANGUAGES as WHISPER

from duplex_vocab.core.process import shipped_path
from duplex_vocab.text.languages import resolve_language

# Each corpus's own names for its languages.
YODAS2 = """
aa ab af ak am ar as ay az ba be bg bh bi bm bn bo br bs ca co cr cs cy da de dz ee el en eo es et eu fa ff fi
fj fo fr fy ga gd gl gn gu ha hi ho hr ht hu hy ia id ie ig ik is it iu iw ja jv ka ki kk kl km kn ko ks ku ky
la lb lg ln lo lt lv mg mi mk ml mn mr ms my na nd ne nl no nv oc om or pa pl ps pt qu rm rn ro ru rw sa sc sd
sg si sk sl sm sn so sq sr st su sv sw ta te tg th ti tk tn to tr ts tt ug uk ur uz ve vi vo wo xh yi yo zh zu
"""
FLEURS = """
af_za am_et ar_eg as_in ast_es az_az be_by bg_bg bn_in bs_ba ca_es ceb_ph ckb_iq cmn_hans_cn cs_cz cy_gb da_dk
de_de el_gr en_us es_419 et_ee fa_ir ff_sn fi_fi fil_ph fr_fr ga_ie gl_es gu_in ha_ng he_il hi_in hr_hr hu_hu
hy_am id_id ig_ng is_is it_it ja_jp jv_id ka_ge kam_ke kea_cv kk_kz km_kh kn_in ko_kr ky_kg lb_lu lg_ug ln_cd
lo_la lt_lt luo_ke lv_lv mi_nz mk_mk ml_in mn_mn mr_in ms_my mt_mt my_mm nb_no ne_np nl_nl nso_za ny_mw oc_fr
om_et or_in pa_in pl_pl ps_af pt_br ro_ro ru_ru sd_in sk_sk sl_si sn_zw so_so sr_rs sv_se sw_ke ta_in te_in
tg_tj th_th tr_tr uk_ua umb_ao ur_pk uz_uz vi_vn wo_sn xh_za yo_ng yue_hant_hk zu_za
"""
OPENSUBTITLES = """
af am an ar as ast az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fr ga gd gl he hi hr hu hy id ig
is it ja ka kk km kn ko ku lb lt lv mk ml mn mr ms my ne nl nn no oc or pl ps pt ro ru sd se si sk sl so sq sr
sv sw ta te th tl tr tt uk ur uz vi yue zh_CN zh_TW
"""
RELABEL = {"no": "nb", "sr": "sr-Latn", "sr_rs": "sr-Latn", "sd_in": "sd", "yue_hant_hk": "yue"}
ALIGNED_SHARDS = 2


def by_language(names: str) -> dict[str, str]:
    return {resolve_language(RELABEL.get(name, name)).code: name for name in names.split()}


def write(name: str, head: str, sources: list[tuple[str, str]]) -> None:
    text = (
        f'# Written by scripts/polyplex_manifests.py.\nformat_version = 1\nname = "{name}"\n{head.strip()}\n'
    )
    text += "".join(f'\n[[sources]]\nlanguage = "{language}"\n{keys}\n' for language, keys in sources)
    shipped_path("data_manifests", "polyplex", f"{name}.toml").write_text(text, "utf-8")


def head(credit: str, licence: str, repo: str, keys: str) -> str:
    return (
        f'{keys}\nlicence = "{licence}"\ncredit = "{credit}"\nurl = "https://huggingface.co/datasets/{repo}"\n\n'
        f'[origin]\nhuggingface = "{repo}"'
    )


def yodas2_sources(language: str, name: str, aligned: bool) -> list[tuple[str, str]]:
    audio, text = f"data/{name}000/audio/*.tar.gz", f"data/{name}000/text/*.json"
    if not aligned:
        return [(language, f'role = "text"\nfiles = ["{text}"]')]
    first = ", ".join(f'{{ path = "{path}", take = {ALIGNED_SHARDS} }}' for path in (audio, text))
    return [
        (language, f'role = "speech"\nfiles = [{first}]'),
        (language, f'role = "text"\nfiles = [{{ path = "{text}", skip = {ALIGNED_SHARDS} }}]'),
    ]


def fleurs_sources(language: str, name: str, aligned: bool) -> list[tuple[str, str]]:
    text = f'role = "text"\nfiles = ["data/{name}/train.tsv", "data/{name}/dev.tsv"]'
    files = f'["data/{name}/test.tsv", "data/{name}/audio/test.tar.gz"]'
    speech = f'role = "speech"\nreference = true\nfiles = {files}'
    return [(language, keys) for keys in ([text, speech] if aligned else [text])]


def main() -> None:
    whisper, yodas2, fleurs, subtitles = map(by_language, (" ".join(WHISPER), YODAS2, FLEURS, OPENSUBTITLES))
    languages = sorted(whisper.keys() | (yodas2.keys() & fleurs.keys()) | {"zh-Hant"})
    for name, names, sources, credit, licence, repo in (
        ("yodas2", yodas2, yodas2_sources, "YODAS2, by ESPnet", "CC-BY-3.0", "espnet/yodas2"),
        ("fleurs", fleurs, fleurs_sources, "FLEURS, by Google", "CC-BY-4.0", "google/fleurs"),
    ):
        listed = [
            each
            for code in languages
            if code in names
            for each in sources(code, names[code], code in whisper)
        ]
        write(name, head(credit, licence, repo, f'format = "{name}"'), listed)
    write(
        "opensubtitles",
        'role = "text"\nformat = "opensubtitles"\noptions = { max_lines = 200_000 }\n'
        'licence = "No formal licence; OPUS asks for a link to opensubtitles.org"\n'
        'credit = "OpenSubtitles v2024, by OPUS, from opensubtitles.org"\nurl = "https://opus.nlpl.eu"\n\n'
        '[origin]\nurl = "https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2024/mono"',
        [(code, f'files = ["{subtitles[code]}.txt.gz"]') for code in languages if code in subtitles],
    )
    keys = 'role = "text"\nformat = "wikipedia"\nwritten = true\noptions = { max_lines = 200_000 }'
    write(
        "wikipedia",
        head("Wikipedia, by its contributors", "CC-BY-SA-3.0 and GFDL", "wikimedia/wikipedia", keys),
        [
            (code, f'files = [{{ path = "20231101.{code}/*.parquet", take = 1 }}]')
            for code in languages
            if code not in subtitles and code not in fleurs
        ],
    )
    print(f"{len(languages)} languages: {' '.join(languages)}")


if __name__ == "__main__":
    main()
