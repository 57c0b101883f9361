package rank

var (
	pShare   = 0.4
	pHigh    = 0.7
	pHighGap = 0.6
	pMed     = 0.6
	pMedGap  = 0.85
	pLow     = 0.35
	pPeer    = 0.5
	pExplain = 0.7
	pCredit  = 0.5
	pQuant   = 0.67
	pAlerted = 3.0
	pReach = 600.0
	pTail = 0.85
	pOut = 0.6
	pSeen = 0.4
	pEarly = 0.4
	pBusy = 0.3
	pBusyMin = 0.5
	pOwn = 0.1
	pUnseen = 0.7
	pFelt = 0.3
	pOver = 0.7
	pInfo = 0.15
	pLog = 2.0
	pStop = 0.4
	pSecond = 0.25
	pAlone = 0.85
	pHalf    = 2.5
)
